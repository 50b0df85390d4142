# @package _global_
vocab: 32
model:
  name: words
  steps: ${if_set:${init},500,4000}
  batch_size: 16
  learning_rate: ${if_set:${init},0.002,0.003}
  synthetic_share: ${if_set:${init},0.1,0.55}  # Of the crops; the rest come from the data.
  turned_share: ${if_set:${init},0.1,0.3}  # Of the crops, turned by any angle. Pages turn more.
  mined_share: 0  # Of the crops, cut where the model that training starts from goes wrong.
  repeats: 1  # How often each crop is shown. Raise it where a GPU waits for the cores.
  widen_to: null  # More channels at strides 4, 8 and 16 for the model that training starts from.
  crop: [192, 160]
  cool_share: 0.7  # Of the steps, at the end, over which the rate falls to 0.
  start_share: 0  # Of the starting model in the result. A blend forgets less.
  keep: best  # When fine-tuning: the best model on validation, which may be the first, or the last.
  filters: kmeans  # The first layer: kmeans, random or trained.
  fonts: null  # A folder of more fonts for the generated scenes.
  workers: null  # Processes that cut crops. By default one for six cores, and up to 15 on a GPU.
