name: icdar2003
root: ???  # Holds SceneTrialTrain and SceneTrialTest.
