# Its winners were chosen by the area under four checkpoints.
steps: 400
seeds: 2
checkpoints: 4
envs: [baird]
learners: [tdc, lstd]
grid: {alpha: [0.002, 0.008], kappa: 4}
select: {by: area}
