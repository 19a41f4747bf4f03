_target_: briee.baselines.rep_ucb.RepUcb
latent_states: 3  # an upper bound on the latent states of one level
level_episodes: 5  # episodes a level a round...
growth: 0.02  # ...until this share of the episodes so far makes a larger round
bonus: 10.0  # c, in units of the largest reward seen
model:
  restarts: 6  # of EM
  steps: 5
  draws: 32  # observations of each next state that planning averages over
