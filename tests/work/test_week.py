"""Ten items that merge by themselves, on a real server with a sandboxed worker.

The coding agent is the scripted toy one, and its reviewers never find anything.
"""

import json
import re
import threading

from tests.support.backlog import item, statuses
from tests.support.server import eventually
from tests.support.streams import ToolCall
from tests.work.rig import Checkout, bash, scripted, toy_worker, write

PATIENCE = 400
PRICE_TEST = "grep -Hx 10 price || { echo the price is not 10; exit 1; }\n"
FILES = {
    "check.sh": 'for test in tests/*.sh; do sh -e "$test" || exit 1; done\n',
    "tests/test_price.sh": PRICE_TEST,
    "tests/test_start.sh": ". ./start\n",
    "start": "true\n",
    "price": "10\n",
    "README": "Shpo\n",
    "hours": "9 to 5\n",
}
# Each objective ends in the word by which the scripted writer knows it.
ITEMS = [
    ["Mend the title"],
    ["Add the tax", "--done-when", "A test shows the tax."],
    ["Add a discount"],
    ["Add refunds"],
    ["Choose a currency"],
    ["Warm the cache"],
    ["Round the total"],
    ["Extend the hours"],
    ["Add a footer"],
    ["Add receipts", "--after", "T-4"],
]
# What the inbox and the item both say of each one that is not clean.
REASONS = {
    "T-3": ("merge", "The old tests reject it", "the price is not 10"),
    "T-4": ("unconfirmed_item", "changed no file", "Refunds work now."),
    "T-6": ("merge", "The check tests is flaky on this change, and was not on the base."),
    "T-7": ("merge", "It edits check.sh, which decides what a check runs."),
    "T-8": ("merge", "It changes nothing but white space"),
}


def agents(state, base_is_broken):
    def work(turn):
        match re.search(rf"(?m)^({'|'.join(each[0] for each in ITEMS)})$", turn.text)[1].split()[-1]:
            case "title":
                return turn.play(write("README", "Shop\n"))
            case "tax":
                return turn.play(write("tax", "20\n"), write("tests/test_tax.sh", "grep -x 20 tax\n"))
            case "discount" if "Leave the price" in turn.text:
                undone = write("price", "10\n"), write("tests/test_price.sh", PRICE_TEST)
                return turn.play(*undone, write("discount", "1\n"))
            case "discount":
                return turn.play(write("price", "9\n"), write("tests/test_price.sh", "test -s price\n"))
            case "refunds" if "They are not there" not in turn.text:
                return "Refunds work now."
            case "currency" if "In euros" not in turn.text:
                return turn.play(ToolCall("hivestep_ask_human", {"question": "Which currency?", "options": ["USD"]}))
            case "cache":  # It fails at its first start, and never again.
                return turn.play(write("start", f"if mkdir {state}/warm; then exit 1; fi\n"))
            case "total":
                return turn.play(write("price", "0\n"), write("check.sh", "true\n"))
            case "hours":
                return turn.play(bash("echo >> hours"), last="The shop is open for longer now.")
            case "footer":  # The base breaks while this is being written.
                base_is_broken.wait(PATIENCE)
                return turn.play(write("footer", "Done.\n"))
            case name:
                return turn.play(write(name, "Done.\n"))

    def review(turn):
        criteria = [{"number": 1, "met": True, "evidence": "tests/test_tax.sh"}]
        return json.dumps({"findings": [], "criteria": criteria if "A test shows the tax." in turn.text else []})

    return lambda turn: {"work": work, "review": review}[turn.kind](turn)


def test_only_clean_items_merge_and_a_humans_answers_end_the_others_rightly(server, provider, tmp_path):
    hive, state, base_is_broken = server.owner.new_hive(), tmp_path / "state", threading.Event()
    state.mkdir()
    settings = f'[sandbox]\nwrite = ["{state}"]\n[checks]\ntests = "sh check.sh"\n'
    shop = Checkout(tmp_path / "shop", FILES | {"hivecenter.toml": settings})

    def typed(*arguments):
        done = server.run(*arguments, "--hive", hive.slug, cwd=shop.path)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def needs():
        return {need["label"]: need for need in hive.get("/inbox")["items"]}

    def wait_for(wanted, inbox):
        def reached():
            now = statuses(hive)
            assert "blocked" not in now, hive.get("/backlog")
            return now == wanted.split() and needs().keys() == inbox

        eventually(reached, PATIENCE)

    def on_main():
        names = shop.git("ls-tree", "-r", "--name-only", "main").split()
        return {name: shop.git("show", f"main:{name}") for name in names if name != "hivecenter.toml"}

    typed("backlog", "auto-merge", "shop")
    for arguments in ITEMS:
        typed("backlog", "add", *arguments)
    scripted(provider, agents(state, base_is_broken))
    with toy_worker(server, hive, shop, provider):
        try:
            wait_for("done done review review running review review review running waiting", {*REASONS, "Q-1"})
            eventually(lambda: hive.get(f"/runs/{item(hive, 'T-9')['run']}")["base_commit"], PATIENCE)
            shop.commit({"tests/test_logo.sh": "cat logo 2>&1\n"})
            eventually(lambda: "shop" in needs(), PATIENCE)
        finally:
            base_is_broken.set()
        wait_for("done done review review running review review review review waiting", {*REASONS, "Q-1", "shop"})

        clean = {"README": "Shop\n", "tax": "20\n", "tests/test_tax.sh": "grep -x 20 tax\n"}
        clean["tests/test_logo.sh"] = "cat logo 2>&1\n"
        assert on_main() == FILES | clean
        inbox, printed, report = needs(), " ".join(typed("inbox").split()), json.loads(typed("report", "--json"))
        for label, (kind, *reasons) in REASONS.items():
            said = item(hive, label)["reason"]
            assert (inbox[label]["kind"], inbox[label]["details"][0]) == (kind, said)
            assert all(reason in said and reason in printed for reason in reasons), said
        assert (inbox["Q-1"]["title"], inbox["Q-1"]["choices"]) == ("Which currency?", ["USD"])
        assert "Q-1" in item(hive, "T-5")["reason"]
        assert "cat: logo" in inbox["shop"]["details"][1] and inbox["shop"]["title"] in item(hive, "T-9")["reason"]
        assert report["needs_you"] == list(inbox.values())
        assert {each["item"] for each in report["merged"]} == {"T-1", "T-2"}
        assert {each["label"]: each["reason"] for each in report["stuck"]} == {"T-9": item(hive, "T-9")["reason"]}

        runs = {label: item(hive, label)["run_label"] for label in REASONS}
        shop.commit({"logo": "S\n"})
        typed("send-back", runs["T-3"], "Leave the price and its test as they were.")
        typed("send-back", runs["T-4"], "They are not there.")
        typed("answer", "Q-1", "In euros.")
        typed("merge", runs["T-6"])
        typed("backlog", "drop", "T-7")
        typed("backlog", "drop", "T-8")
        wait_for("done done done done done done dropped dropped done done", set())
        eventually(lambda: shop.git("branch", "--format=%(refname:short)") == "main\n")

    added = dict.fromkeys(("refunds", "currency", "footer", "receipts"), "Done.\n") | {"discount": "1\n", "logo": "S\n"}
    assert on_main() == FILES | clean | added | {"start": f"if mkdir {state}/warm; then exit 1; fi\n"}
    report = hive.get("/report")
    assert report["headline"].startswith("8 changes merged, 0 decisions made, 0 stuck, 0 need you.")
    assert len(hive.events("base.failed")) == 1 and shop.git("status", "--porcelain") == ""
    checks = [check for run in report["runs"] for check in hive.get(f"/runs/{run['id']}")["checks"]]
    assert checks and all(check["sandboxed"] for check in checks)
