"""Python runs this at the start of each process of a server under test, whose wall clock then follows a file."""

import os
import threading
import time
from pathlib import Path

import time_machine


def follow(file: Path) -> None:
    offset = int(file.read_text())
    traveller = time_machine.travel(time.time() + offset).start()
    time.time()  # It only begins to tick once it has been read.

    def keep_up(offset: int) -> None:
        while True:
            time.sleep(0.1)
            if (wanted := int(file.read_text())) != offset:
                traveller.shift(wanted - offset)
                offset = wanted

    threading.Thread(target=keep_up, args=[offset], daemon=True).start()


follow(Path(os.environ["CLOCK_OFFSET_FILE"]))
