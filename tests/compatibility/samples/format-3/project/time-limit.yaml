steps: 200
seeds: 2
checkpoints: 2
envs:
  - {name: gymnasium, id: FrozenLake-v1, kwargs: {desc: [SFF, HFG], max_episode_steps: 4}, gamma: 0.9}
learners: [td]
grid: {alpha: [0.1, 0.3]}
