package main

type healthCommand struct{}
