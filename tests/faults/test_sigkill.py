"""Real processes, killed at random moments between their first write and their last.

`FORESEAL_KILLS=1000` shares that many kills among all scenes, and `FORESEAL_SEED` draws others.
"""

import os
import random
import signal

import pytest
from faults.scenes import SCENES, playing
from faults.victim import forking

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

KILLS = int(os.environ.get("FORESEAL_KILLS", "0"))
SEED = os.environ.get("FORESEAL_SEED", "8")
SHARES = {name: len(range(n, KILLS, len(SCENES))) for n, name in enumerate(SCENES)}
if not KILLS:
    SHARES = dict.fromkeys(["register", "hub run", "sealed run", "bundle"], 3)


@pytest.fixture(scope="module")
def run():
    with forking() as run:
        yield run


@pytest.mark.parametrize("name", [name for name in SHARES if SHARES[name]])
def test_sigkill_at_random_moments(run, tmp_path, name, record_property):
    draw, landed, missed = random.Random(f"{SEED} {name}"), [], 0
    with playing(SCENES[name], tmp_path) as play:
        status, times = run(play)
        assert status == play.scene.status
        play.ended_unbroken()
        while len(landed) < SHARES[name]:
            play.reset()
            # Each gap between two writes is as likely as another, however long it lasts.
            after = draw.randrange(len(times) - 1)
            delay = draw.uniform(0, times[after + 1] - times[after])
            status, begun = run(play, after, delay)
            if status == -signal.SIGKILL and len(begun) < len(times):
                print(f"Killed in write {len(begun)} of {len(times)}.")
                landed.append(len(begun))
                play.assert_sound()
            else:
                missed += 1
                assert missed < 10 * SHARES[name] + 20, "The kills keep coming too late."
    record_property("kills", (len(landed), len(set(landed)), missed))
