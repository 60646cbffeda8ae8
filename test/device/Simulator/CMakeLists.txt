target_sources(QGemmDeviceTests PRIVATE
  AccumulationTest.cpp CalibrationTest.cpp MutationTest.cpp PropertyTest.cpp
  RandomProblem.cpp Trial.cpp)
