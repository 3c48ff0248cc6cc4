//! Keeping a process to the files of one folder.
