_target_: briee.baselines.homer.Homer
latent_states: 3  # an upper bound on the latent states of one level: the size of both bottlenecks
level_episodes: 300  # in the first pass over the levels; each further pass doubles it
restarts: 16  # of the classifier, trained side by side
steps: 60
batch: 2048
rate: 0.5
decay: 2.0  # a penalty on the encoders' squared weights, against the loss summed over rows
trunk_rate: 3.0e-3  # unless decoder=linear, each level trains its own trunk
