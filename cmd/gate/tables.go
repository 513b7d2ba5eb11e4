package main

type tablesCommand struct{}
