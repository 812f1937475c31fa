"""The data that passes between the stages: findings, fixes, changes and settings."""
