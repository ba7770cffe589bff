// Guide is the service that docs/guide.md builds. The page's Go snippets, in order, are main.go.
package main
