"""All that anyone else learns of an agent's samples, where that is not their exact statistic."""
