add_subdirectory(QThread)
