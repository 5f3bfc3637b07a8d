;;; flan-save.el --- What a save did to the running program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The mode line, the message after each save, and what a save leaves to be
;; decided.  The server marks the definitions concerned with diagnostics.

;;; Code:

(require 'flan-server)

(defconst flan--ways
  '(("changeValue" . "change the value and save again")
    ("rerun" . "rerun main (M-x flan-rerun)")
    ("reset" . "rerun with the globals reset (C-u M-x flan-rerun)")
    ("restart" . "start the program again (M-x flan-run)"))
  "The words for each way to get a refused save in.")

(defun flan--save-summary (save)
  "Return the result of SAVE in a few words."
  (let ((question (plist-get save :question)))
    (cond ((plist-get question :letGo) "has C let go?")
          (question "rename or replace?")
          ((equal (plist-get save :status) "installed")
           (format "installed in %.1f ms" (/ (plist-get save :micros) 1000.0)))
          (t (plist-get save :status)))))

(defun flan--listing (template items &optional separator)
  "Return TEMPLATE with ITEMS joined by SEPARATOR, or nil if there are none."
  (when (> (length items) 0)
    (format template (mapconcat #'identity items (or separator ", ")))))

(defun flan--save-report (save stale)
  "Return the result of SAVE in full, with the functions that are STALE."
  (let* ((ways (mapcar (lambda (way) (cdr (assoc way flan--ways))) (plist-get save :ways)))
         (parts (list (flan--save-summary save)
                      (plist-get save :reason)
                      (flan--listing "to apply it, %s" ways ", or ")
                      (flan--listing "changed %s" (plist-get save :names))
                      (flan--listing "removed %s" (plist-get save :removed))
                      (flan--listing "still running old code: %s (M-x flan-rerun)" stale)
                      (flan--listing "kept the value of %s (M-x flan-reset)"
                                     (plist-get save :kept)))))
    (mapconcat #'identity (delq nil parts) "; ")))

(defun flan--mode-line ()
  "Return the program's name and state, the last save's result, and what is stale."
  (when-let* ((server (flan--find-server))
              (program (flan--program server)))
    (let* ((save (flan--last-save server))
           (stale (flan--stale server))
           (text (format "[%s %s%s%s]"
                         (file-name-nondirectory (plist-get program :root))
                         (flan--state server)
                         (if save (concat ", " (flan--save-summary save)) "")
                         (if (> (length stale) 0) (format ", %d stale" (length stale)) ""))))
      (propertize (replace-regexp-in-string "%" "%%" text)
                  'face (and (or (flan--stop server)
                                 (member (plist-get save :status) '("refused" "errors")))
                             'warning)
                  'help-echo (flan--save-report save stale)))))

(defun flan-answer ()
  "Answer the last save's question.
It asks whether something was renamed, or whether C has let go of a pointer."
  (interactive)
  (let* ((server (flan--current-server))
         (save (flan--last-save server))
         (question (or (plist-get save :question)
                       (user-error "The last save left no question")))
         (let-go (plist-get question :letGo))
         (yes (y-or-n-p (if let-go
                            (concat (plist-get save :reason) " ")
                          (format "Was %s renamed to %s (n drops its values)? "
                                  (plist-get question :from)
                                  (plist-get question :to))))))
    (unless (eq save (flan--last-save server))
      (user-error "A later save has replaced that question"))
    (flan--request :flan/answer (list (if let-go :letGo :rename) (or yes :json-false)))))

(defun flan-reset (name)
  "Give the global NAME its initial value again."
  (interactive
   (let ((kept (append (plist-get (flan--last-save (flan--current-server)) :kept) nil)))
     (list (completing-read "Reset global: " kept nil nil nil nil
                            (or kept (thing-at-point 'symbol t))))))
  (flan--request :flan/reset `(:name ,name)
                 (lambda (_) (message "Flan: reset %s" name))))

(defun flan--report-save (server method params)
  "Report the save in PARAMS from SERVER, if METHOD is about one."
  (when (eq method 'flan/didReload)
    (message "Flan: %s" (flan--save-report params (flan--stale server)))
    (when (plist-get params :question)
      (flan--later server #'flan-answer))))

(add-hook 'flan-notification-functions #'flan--report-save)

(provide 'flan-save)
;;; flan-save.el ends here
