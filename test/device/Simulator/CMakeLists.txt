target_sources(QGemmDeviceTests PRIVATE
  AccumulationTest.cpp CalibrationTest.cpp MutationTest.cpp PropertyTest.cpp Trial.cpp)
