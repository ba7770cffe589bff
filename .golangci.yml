version: "2"

run:
  build-tags: [clusters, release, soak]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The quick fixes and the style checks are matters of taste.
      checks: ["SA*", "S1*"]
  exclusions:
    # Nothing useful can be done when Close, a print or the removal of a temporary file fails.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
