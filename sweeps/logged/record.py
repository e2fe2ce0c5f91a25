"""Write an example log, in which a robot drives along a corridor to its dock and each step costs 1."""

from pathlib import Path

import numpy as np
import pandas as pd

random, rows, here = np.random.default_rng(0), [], Path(__file__).parent
for trip in range(1000):
    position, speed = random.uniform(0, 0.8), 0.0
    for tick in range(15):  # the recorder then stops, whether or not the robot has docked
        next_speed = 0.7 * speed + random.normal(0.02, 0.01)
        docked = position + next_speed >= 1
        rows.append((trip, tick, position, speed, -1, docked))
        position, speed = position + next_speed, next_speed
        if docked:
            break
log = pd.DataFrame(rows, columns=["trip", "tick", "position", "speed", "points", "docked"])
log.round(4).to_csv(here / "robot.csv", index=False)
(here / "fleet.csv").write_text("robot,speed,position\n007,0,0.1\n012,0.06,0.5\n031,0.07,0.9\n")
