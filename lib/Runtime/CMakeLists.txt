qgemm_add_library(QGemmRuntime SOURCES Launch.cpp LINK QGemmFormats)
