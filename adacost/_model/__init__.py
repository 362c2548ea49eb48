"""What prediction needs: the fitted values, and the migration of saved ones."""
