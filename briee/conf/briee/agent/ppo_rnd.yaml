defaults:
  - ppo@ppo  # every key of ppo.yaml, as in agent.ppo.rate
  - _self_

_target_: briee.baselines.ppo_rnd.PpoRnd
bonus: 300.0  # the weight of the predictor's error, in units of the largest reward seen
predictor_rate: 1.0e-3
