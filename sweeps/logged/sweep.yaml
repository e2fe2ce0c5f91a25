# Which tiles best predict a robot's time to its dock? `python record.py` writes the log.
name: robot
steps: 20000
seeds: 5
envs:
  - name: ./robot.csv
    gamma: 0.95
    observations: position, speed
    columns: {episode: trip, step: tick, reward: points, terminated: docked}
    features: tiles
    tiles: [1, 2, 4, 8, 16]
learners: [td, tdc]
grid:
  alpha: {base: 2, from: -10, to: -3}
  kappa: 0.01
select: {tune: [tiles]}
