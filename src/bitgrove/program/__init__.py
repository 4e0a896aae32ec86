"""From a traced graph to something that runs, explains, saves and exports."""
