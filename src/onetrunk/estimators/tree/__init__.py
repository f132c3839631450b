"""Single trees and rule lists."""
