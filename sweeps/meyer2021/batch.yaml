# Not in the thesis, which discusses batch and matrix methods but runs none.
name: meyer2021-batch
seeds: 20
steps: 2000
checkpoints: 1  # a batch method solves at each one
envs: random-mdp-small
noise: {features: [10, 50]}
learners:
  - {name: tdc-ist, alpha: {base: 2, from: -14, to: -5}}
  - tdca-ist
  - tdc-rda
  - {name: atd, alpha: {base: 4, from: -10, to: 0}, max_rank: 50}
  - lstd
  - {name: lars-td, eta: &penalties {base: 2, from: -10, to: -1}}
  - {name: l1-pbr, eta: *penalties}
  - {name: dantzig-lstd, eta: *penalties}
  - {name: omp-td, eta: *penalties}
grid: {alpha: meyer2021, kappa: meyer2021, eta: meyer2021, nu: meyer2021}
search: {halving: true, widen: true}
