"""Will a run work on these inputs? Whether they have shifted, and what accuracy to expect."""
