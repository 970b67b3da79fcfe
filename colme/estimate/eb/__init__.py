"""eb-colme: a prior over bins, learnt by gossip."""
