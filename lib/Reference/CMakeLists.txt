qgemm_add_library(QGemmReference
  SOURCES Bound.cpp Check.cpp Drawing.cpp ElementCheck.cpp Intervals.cpp
    LiveRows.cpp Operands.cpp Quantized.cpp Quantizer.cpp RandomOperands.cpp
    Reference.cpp Sample.cpp Scalars.cpp StrayBytes.cpp
  LINK QGemmFormats QGemmSupport)
