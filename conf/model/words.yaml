# @package _global_
vocab: 32
model:
  name: words
  steps: 4000
  batch_size: 24
  learning_rate: ${if_set:${init},0.0005,0.002}
  synthetic_share: ${if_set:${init},0.1,0.55}  # Of the crops; the rest come from the data.
  filters: kmeans  # The first layer: kmeans, random or trained.
  fonts: null  # A folder of more fonts for the generated scenes.
  workers: null  # Processes that cut crops. By default none on a CPU, up to 12 on a GPU.
