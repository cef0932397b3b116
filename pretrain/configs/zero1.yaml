# Each rank keeps its share of the optimizer state. The default on several ranks.
zero_stage: 1
