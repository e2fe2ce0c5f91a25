"""A batch learner adds each step to some sums, and solves for θ only at checkpoints.

After k steps it has these. Dividing by k makes η mean the same at every checkpoint, and the same as in the
thresholded forms. Features are not standardised or centred, and every weight is penalised.

    A = (εI + Σe·dᵀ)/k      b = Σre/k      C = (εI + Σφφᵀ)/k      H = (εI + Σρ·d·dᵀ)/k      h = Σρr·d/k
    M = (C + ridge·I)⁻¹(A + ridge·I)       m = (C + ridge·I)⁻¹b

With every penalty at its default of 0, `brm` and `omp-brm` agree, and the others give the weights of `lstd`.
"""
