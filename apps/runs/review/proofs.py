"""A proof is a diff that adds a test. These rules say whether one may be run, and whether a change still holds it."""

from apps.runs.review import diffs, tampering


def objection(proof: str) -> str | None:
    """A proof that broke the code itself would fail the checks too, and would then join the change."""
    files = diffs.files(proof)
    if not any(file.added for file in files):
        return "it is not a diff that adds anything"
    for file in files:
        if file.name == tampering.SETTINGS_FILE or not (file.is_new or tampering.is_test(file.path)):
            return f"it changes {file.path}, which is not a test"
    return "it removes or skips a test" if tampering.remarks(proof) else None


def is_in(proof: str, change: str | None) -> bool:
    """Every line of the test is there, apart from its spacing, and nothing in its files was newly skipped."""
    files, own = diffs.files(change or ""), diffs.files(proof)
    paths = {file.path for file in own}
    if any(tampering.skips(file) for file in files if file.path in paths):
        return False
    return _lines(own) <= _lines(files)


def _lines(files: tuple[diffs.FileDiff, ...]) -> set[str]:
    return {"".join(line.split()) for file in files for line in file.added} - {""}
