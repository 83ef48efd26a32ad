"""The roles that an agent can have."""

from dataclasses import dataclass

from apps.hives.vocabulary import fold


@dataclass(frozen=True)
class Role:
    name: str
    # The one of the first eight roles that it counts as when work is matched to agents.
    family: str
    changes_files: bool
    brief: str


ROLES = {
    role.name: role
    for role in (
        Role("researcher", "researcher", False, "Gathers evidence and says where each piece came from."),
        Role("coder", "coder", True, "Writes the smallest change that does the job, with its tests."),
        Role("analyst", "analyst", False, "Weighs data and trade-offs, and states how sure the result is."),
        Role("architect", "architect", True, "Designs the parts, their borders and how they fail."),
        Role("tester", "tester", True, "Writes and runs tests that would catch a real fault."),
        Role("reviewer", "reviewer", False, "Checks another's change and reports faults with evidence."),
        Role("optimizer", "optimizer", True, "Measures first, then makes the slow part fast."),
        Role("documenter", "documenter", True, "Writes what a newcomer needs to use the thing."),
        Role("queen", "architect", True, "Plans, delegates and concludes."),
        Role("subqueen", "architect", True, "Owns one sub-goal or one group, and reports for it."),
        Role("builder", "coder", True, "Carries out one assignment exactly as given."),
        Role("foreman", "coder", True, "Works through an ordered list, one item at a time."),
        Role("scout_planner", "architect", True, "Asks, explores, and writes a plan and nothing else."),
        Role("sage", "researcher", False, "Answers from the code, with a reference for each claim."),
        Role("archivist", "researcher", False, "Finds the documentation and the prior art."),
        Role("forager", "researcher", False, "Finds the files that matter."),
        Role("diviner", "analyst", False, "Gives a vague goal a shape and names the unknowns."),
        Role("critic", "reviewer", False, "Lists flaws and offers no fixes."),
        Role("eye", "analyst", False, "Reads images and screens."),
    )
}


def role_named(name: str) -> str:
    if (role := fold(name).replace("-", "_")) not in ROLES:
        raise ValueError(f"unknown role {name[:40]!r}; choose one of {', '.join(ROLES)}")
    return role
