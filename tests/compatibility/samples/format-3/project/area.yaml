steps: 1500
seeds: 2
checkpoints: 3
envs: [baird, boyan]
learners: [tdc, lstd]
grid: {alpha: [0.002, 0.008], kappa: 4}
select: {by: area}
