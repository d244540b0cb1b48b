// The test server and client on the official Go SDK: `peer client`, or `peer server [PORT]`.
package main

import (
	"log"
	"os"
)

func main() {
	var err error
	if os.Args[1] == "client" {
		err = runClient()
	} else {
		err = runServer(os.Args[2:])
	}
	if err != nil {
		log.Fatal(err)
	}
}
