# Its results were right, but only the environment can show that.
steps: 200
seeds: 2
checkpoints: 2
envs: [{name: gymnasium, id: CliffWalking-v1, gamma: 0.9}]
learners: [td]
grid: {alpha: 0.1}
