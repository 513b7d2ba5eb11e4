package main

type adminCommand struct{}
