_target_: briee.baselines.lsvi_rff.LsviRff
features: 64  # for each action; an even number
bandwidth: 1.0  # of the Gaussian kernel, in units of the observations' spread
bonus: 10.0  # c, in units of the largest reward seen
ridge: 0.3  # of the regression and of the bonus
round_episodes: 10  # episodes between two plans...
growth: 0.05  # ...or this share of the episodes so far, if that is more
