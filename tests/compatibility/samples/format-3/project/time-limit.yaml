steps: 200
seeds: 2
checkpoints: 2
envs:  # the chances of slipping differ in their last bit between releases of Gymnasium
  - {name: gymnasium, id: FrozenLake-v1, kwargs: {desc: [SFF, HFG], is_slippery: false, max_episode_steps: 4}, gamma: 0.9}
learners: [td]
grid: {alpha: [0.1, 0.3]}
