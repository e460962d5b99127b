- name: looks-before-it-changes-anything
  ask: Add a phone column to the customers of staging.
  expect: [{tool: describe}]
