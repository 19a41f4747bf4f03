_target_: briee.baselines.lsvi_oracle.LsviOracle
bonus: 1.0  # c, in units of the largest reward seen
ridge: 0.01  # of the regression and of the bonus
round_episodes: 1  # episodes between two plans...
growth: 0.02  # ...or this share of the episodes so far, if that is more
examples: 512  # observations kept of each true state, to train the saved policy's decoder
