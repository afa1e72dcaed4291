apiVersion: v2
name: modeltap
description: Records calls to language models, and says when their behaviour changes
type: application
version: 0.3.0
appVersion: 0.3.0
