version: 1
name: greet
guarantee: at-least-once
variables:
  input: names.txt
spouts:
  names: {file: "${input}"}
bolts:
  greet:
    input: names
    greet: {greeting: Hello}
