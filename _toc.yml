format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: book/primer
      - file: book/appetizer
  - caption: The ideas
    chapters:
      - file: book/guided_cot
      - file: book/dilemmas
      - file: book/personas
      - file: book/frenet_serret
      - file: book/s_space
      - file: book/straightening
  - caption: The test
    chapters:
      - file: book/glass_box
      - file: book/experiment
      - file: book/criterion_shift
  - caption: Over to you
    chapters:
      - file: book/your_turn
      - file: book/own_thoughts
      - file: book/teachers
  - caption: Reference
    chapters:
      - file: book/reference/ask
      - file: book/reference/data
      - file: book/reference/runs
      - file: book/reference/probe
      - file: book/reference/models
      - file: book/reference/benchmark
      - file: book/reference/study
      - file: book/reference/widgets
      - file: book/reference/building
      - file: book/reference/contributing
      - file: book/reference/reasoning_plan
      - file: book/reference/persona_plan
      - file: book/reference/changelog
      - file: book/reference/api
      - file: book/reference/command
      - file: book/reference/parameters
      - file: book/reference/glossary
      - file: book/reference/bibliography
