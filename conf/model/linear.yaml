name: linear
windows: 30000  # Of each class.
mining_rounds: 1
literal: false  # Follow the thesis's labelling, scale and score-map rules to the letter.
