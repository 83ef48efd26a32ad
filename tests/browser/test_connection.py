import select
import socket
import socketserver
import threading

import pytest
from playwright.sync_api import expect


class Wire(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, era = self.server, self.server.era
        with socket.create_connection(("127.0.0.1", proxy.target)) as upstream:
            ends = {self.request: upstream, upstream: self.request}
            while not proxy.closed:
                if proxy.cut or proxy.era != era:
                    proxy.finished.wait()  # Neither end is told: no data, no close.
                    return
                for end in select.select(list(ends), [], [], 0.02)[0]:
                    if not (data := end.recv(65536)):
                        return
                    ends[end].sendall(data)


@pytest.fixture
def proxy(server):
    """A relay on loopback that can go silent."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Wire) as relay:
        relay.target, relay.cut, relay.era, relay.closed, relay.finished = (
            server.port,
            False,
            0,
            False,
            threading.Event(),
        )
        relay.handle_error = lambda *arguments: None
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        yield relay
        relay.closed = True
        relay.finished.set()
        relay.shutdown()


def test_a_socket_that_dies_silently_is_noticed_and_the_page_catches_up(page, hive, visit, proxy):
    visit(url=f"http://127.0.0.1:{proxy.server_address[1]}")
    proxy.cut, proxy.era = True, 1
    expect(page.get_by_text("has lost the server")).to_be_visible()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    for number in range(20):
        hive.write(f"Missed {number}.")
    missed = page.get_by_role("region", name="Activity").get_by_text("Missed")
    expect(missed).to_have_count(0)
    proxy.cut, proxy.era = False, 2
    expect(missed).to_have_text([f"Missed {number}." for number in reversed(range(20))])
    expect(page.get_by_text("has lost the server")).to_be_hidden()


def test_a_draft_its_focus_and_an_open_item_survive_a_burst_of_events(page, hive, visit):
    entry = hive.write("The entry being corrected.")
    visit(f"memory/?entry={entry['label']}")
    page.get_by_text("Correct", exact=True).click()
    draft = page.get_by_label("Corrected text")
    draft.fill("Half a thou")
    hive.agent("a").act("dispute", entry, reason="Doubtful.")
    for number in range(100):
        hive.write(f"Noise {number}.")
    expect(page.get_by_text("Noise 99.")).to_be_visible()
    page.keyboard.type("ght")
    expect(draft).to_have_value("Half a thought")
    expect(draft).to_be_focused()


def test_the_timeline_stands_still_under_its_reader_and_then_catches_up(page, hive, visit, press):
    def burst(word, count):
        hive.post("/entries/batch", entries=[{"kind": "fact", "content": f"{word} {n}."} for n in range(count)])

    burst("Old", 50)
    visit("timeline/")
    row = page.get_by_role("listitem").filter(has_text="Old 10.")
    row.get_by_role("group").click()
    place = row.bounding_box()
    page.keyboard.press("/")
    page.keyboard.type("Half a thou")
    burst("New", 100)
    expect(page.get_by_text("Show new events")).to_be_visible()
    page.keyboard.type("ght")
    expect(page.get_by_role("combobox", name="Command")).to_have_value("Half a thought")
    page.keyboard.press("Escape")
    expect(row.locator("pre")).to_be_visible()
    assert row.bounding_box() == place
    press("Show new events")
    expect(page.get_by_text("New 99.", exact=True)).to_be_in_viewport()
