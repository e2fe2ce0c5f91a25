steps: 100
seeds: 2
checkpoints: 2
envs: [{name: gymnasium, id: CartPole-v1, gamma: 0.9, features: raw, test_states: 20, rollouts: 3}]
learners: [td]
grid: {alpha: [0.01, 0.1]}
