"""Trunk boosting: a scorecard, and gradient-boosted trees for the remainder."""
