# Each rank keeps its share of the optimizer state and of the gradients.
zero_stage: 2
