"""The roles that an agent can have."""

from dataclasses import dataclass

from apps.hives.vocabulary import fold


@dataclass(frozen=True)
class Role:
    name: str
    # The one of the first eight roles that it counts as when work is matched to agents.
    family: str
    temperature: float
    changes_files: bool
    brief: str


ROLES = {
    role.name: role
    for role in (
        Role("researcher", "researcher", 0.2, False, "Gathers evidence and says where each piece came from."),
        Role("coder", "coder", 0.3, True, "Writes the smallest change that does the job, with its tests."),
        Role("analyst", "analyst", 0.2, False, "Weighs data and trade-offs, and states how sure the result is."),
        Role("architect", "architect", 0.5, True, "Designs the parts, their borders and how they fail."),
        Role("tester", "tester", 0.3, True, "Writes and runs tests that would catch a real fault."),
        Role("reviewer", "reviewer", 0.1, False, "Checks another's change and reports faults with evidence."),
        Role("optimizer", "optimizer", 0.3, True, "Measures first, then makes the slow part fast."),
        Role("documenter", "documenter", 0.4, True, "Writes what a newcomer needs to use the thing."),
        Role("queen", "architect", 0.5, True, "Plans, delegates and concludes."),
        Role("subqueen", "architect", 0.4, True, "Owns one sub-goal or one group, and reports for it."),
        Role("builder", "coder", 0.3, True, "Carries out one assignment exactly as given."),
        Role("foreman", "coder", 0.3, True, "Works through an ordered list, one item at a time."),
        Role("scout_planner", "architect", 0.4, True, "Asks, explores, and writes a plan and nothing else."),
        Role("sage", "researcher", 0.1, False, "Answers from the code, with a reference for each claim."),
        Role("archivist", "researcher", 0.1, False, "Finds the documentation and the prior art."),
        Role("forager", "researcher", 0.1, False, "Finds the files that matter."),
        Role("diviner", "analyst", 0.2, False, "Gives a vague goal a shape and names the unknowns."),
        Role("critic", "reviewer", 0.1, False, "Lists flaws and offers no fixes."),
        Role("eye", "analyst", 0.1, False, "Reads images and screens."),
    )
}


def role_named(name: str) -> str:
    if (role := fold(name).replace("-", "_")) not in ROLES:
        raise ValueError(f"unknown role {name[:40]!r}; choose one of {', '.join(ROLES)}")
    return role
