_target_: briee.baselines.moffle.Moffle
latent_states: 3  # an upper bound on the latent states of one level
level_episodes: 2000  # in the first pass over the levels; each further pass doubles it
uniform_actions: 1  # that follow the cover; the paper takes 3
tolerance: 0.5  # the elliptical planner stops at this value, divided by the number of the pass
start: linear  # as in briee.yaml
game: null  # BRIEE's default game; for other settings, give the _target_ briee.replearn.config.GameSettings
