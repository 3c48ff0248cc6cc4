"""Times each feature through each interface, on data unlike that of the tuned workloads."""
