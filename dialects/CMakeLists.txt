add_subdirectory(QGemm)
add_subdirectory(QTile)
add_subdirectory(QThread)
